import * as grainmill from 'grainmill';
import { launch } from './launch.js';

import.meta.hot.accept();
window.run = 1;
const runtime = await launch();
Object.assign(window, grainmill, { runtime });
runtimes.push(runtime);
