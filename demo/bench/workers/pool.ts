import { worker } from 'workerpool';
import { churn, queens } from '../work.js';

worker({ churn, queens });
