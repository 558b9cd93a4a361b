import { expose } from 'comlink';

expose({ echo: (n: number) => n });
