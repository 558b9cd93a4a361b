import { START_PARAMETER, startInThisFrame } from './cases/cold.js';
import { obeyDriver } from './driven.js';
import { showPage } from './page.js';

const parameters = new URLSearchParams(location.search);
const starter = parameters.get(START_PARAMETER);

if (starter) void startInThisFrame(starter);
else if (parameters.has('driven')) void obeyDriver();
else showPage(parameters.has('tiny'));
