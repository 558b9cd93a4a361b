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

function holds(value, text) {
  if (typeof value === 'string') return value.includes(text);
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return true;
  return (
    typeof value === 'object' && value !== null && Object.values(value).some((part) => holds(part, text))
  );
}

/** Counts the messages of this thread that hold `text`, or any bytes, in which it could be encoded. */
export function countMessages(text) {
  const owners = [MessagePort.prototype, 'document' in globalThis ? Worker.prototype : globalThis];
  const counter = { count: 0 };
  const undos = owners.map((owner) =>
    spy(owner, 'postMessage', ([message]) => {
      if (holds(message, text)) counter.count++;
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
