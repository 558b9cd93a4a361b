/** The names of the channels that this thread has opened. */
export const opened = [];

globalThis.BroadcastChannel = class extends BroadcastChannel {
  constructor(name) {
    super(name);
    opened.push(name);
  }
};
