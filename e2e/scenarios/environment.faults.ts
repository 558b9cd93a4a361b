/** Has this thread refuse Wasm memory as a browser does. Returns the function that undoes it. */
export function refuseMemory() {
  const { Memory } = WebAssembly;
  WebAssembly.Memory = new Proxy(Memory, {
    construct() {
      throw new RangeError('could not allocate');
    },
  });
  return () => Object.assign(WebAssembly, { Memory });
}

/** As a browser does where the user has blocked site data. Returns the function that undoes it. */
export function blockSiteData() {
  navigator.locks.request = () => Promise.reject(new DOMException('Access is denied.', 'SecurityError'));
  return () => delete navigator.locks.request;
}
