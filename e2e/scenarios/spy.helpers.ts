/** Tells `onCall` the arguments of each call of a method. Returns what undoes that. */
export function spy(owner, method, onCall) {
  const original = owner[method];
  owner[method] = function (...args) {
    onCall(args);
    return original.apply(this, args);
  };
  return () => {
    owner[method] = original;
  };
}

/** Counts what this thread posts, except the bare 0 with which a loop yields to its own event loop. */
export function countMessages() {
  const owners = [MessagePort.prototype, 'document' in globalThis ? Worker.prototype : globalThis];
  const counter = { count: 0 };
  const undos = owners.map((owner) =>
    spy(owner, 'postMessage', ([message]) => {
      if (message !== 0) counter.count++;
    }),
  );
  return Object.assign(counter, { undo: () => undos.map((undo) => undo()) });
}

/** Counts the ways in which this thread's code wakes up or arranges to: timers, messages and waits. */
export function countWakeUps() {
  const counter = { count: 0 };
  const note = () => counter.count++;
  const noteRings = (args) => {
    const [callback] = args;
    args[0] = () => {
      note();
      callback();
    };
  };
  const undos = [
    spy(globalThis, 'setTimeout', noteRings),
    spy(globalThis, 'setInterval', noteRings),
    spy(MessagePort.prototype, 'postMessage', note),
    spy(Atomics, 'waitAsync', note),
  ];
  return Object.assign(counter, { undo: () => undos.map((undo) => undo()) });
}
