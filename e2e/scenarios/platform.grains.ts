self.onmessage = async ({ data: { memory, lock, close } }) => {
  if (close) self.close();
  if (lock) navigator.locks.request(lock, () => new Promise(() => postMessage('locked')));
  if (memory) {
    const words = new Int32Array(memory.buffer);
    const woken = Atomics.waitAsync(words, 0, 0).value;
    postMessage('parked');
    await woken;
    Atomics.store(words, 1, 1);
  }
};
