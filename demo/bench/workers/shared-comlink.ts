import { expose } from 'comlink';

addEventListener('connect', (event) => expose({ echo: (n: number) => n }, (event as MessageEvent).ports[0]));
