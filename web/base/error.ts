/** Every failure that grainmill itself raises. Test `code`; the message is for people. */
export class GrainmillError extends Error {
  /** Later releases may add codes. */
  readonly code:
    | 'START_FAILED'
    | 'INVALID_OPTION'
    | 'INVALID_OPERATION'
    | 'NOT_FOUND'
    | 'NOT_COPYABLE'
    | 'TIMEOUT'
    | 'OVERLOADED'
    | 'WORKER_LOST'
    | 'STOPPED'
    | 'STATE_CONFLICT'
    | 'STATE_CLEARED'
    | 'OUTDATED'
    | 'DENIED'
    | 'DISCONNECTED'
    | 'STORAGE_FAILED';

  constructor(code: GrainmillError['code'], message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = 'GrainmillError';
    this.code = code;
  }
}
