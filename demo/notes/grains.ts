import { host } from 'grainmill/worker';
import { Files } from './files.js';
import { Notebook } from './notebook.js';
import { Sync } from './sync.js';
import { OldNote } from './version-1.js';

export default host({ grains: { Notebook, Files, Sync, Note: OldNote } });
