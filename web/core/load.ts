import base64 from '../../build/core-base64.js';

/** Only the page calls this, so only the page's bundle holds the Wasm. Workers are posted the module. */
export function compileCore(): Promise<WebAssembly.Module> {
  return WebAssembly.compile(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)));
}
