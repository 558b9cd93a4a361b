import './remove-locks.js';
import './current.js';
