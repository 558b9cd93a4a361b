// Frameworks put proxies around what they are given. A proxy has no private fields and is in no WeakMap, but
// it does pass on a function, which can give the object itself.

export const ITSELF = Symbol();

export function allowProxies<T extends object>(value: T): T {
  return Object.defineProperty(value, ITSELF, { value: () => value, writable: true, enumerable: false });
}

/** The object behind any proxies, if that has allowed them. */
export function unproxied<T extends object>(value: T): T {
  return Object.hasOwn(value, ITSELF) ? ((value as Record<symbol, () => T>)[ITSELF]?.() as T) : value;
}
