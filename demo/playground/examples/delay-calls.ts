import type { GrainRef } from 'grainmill';
import type { Sleeper } from './delay.js';

type Log = (line: string) => void;

export const sleep = (sleeper: GrainRef<Sleeper>, log: Log) => ({
  delayExecution: sleeper.delayExecution(log),
});
