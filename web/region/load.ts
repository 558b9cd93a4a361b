// Hex is longer than base64, but gzip finds the repeats in it, and makes it an eighth smaller.
import hex from '../../build/core-hex.js';

let compiled: WebAssembly.Module | undefined;

/** Only the page calls this, so only the page's bundle holds the Wasm. Workers are posted the module. */
export async function compileCore(): Promise<WebAssembly.Module> {
  if (compiled) return compiled;
  // Not `Uint8Array.from`, whose callback is slow in cold code, and holds up the first worker's start.
  const bytes = new Uint8Array(hex.length / 2);
  for (let at = 0; at < bytes.length; at++) bytes[at] = Number.parseInt(hex.slice(at * 2, at * 2 + 2), 16);
  compiled = await WebAssembly.compile(bytes);
  return compiled;
}
