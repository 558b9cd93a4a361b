import { host } from 'grainmill/worker';
import { classes, grains } from '../../web/scenarios/saving.fixture.js';

export default host({ grains, classes });
