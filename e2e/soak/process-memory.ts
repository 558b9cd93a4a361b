import { existsSync, readdirSync, readFileSync } from 'node:fs';

function statusOf(pid: string): string {
  try {
    return readFileSync(`/proc/${pid}/status`, 'utf8');
  } catch {
    // It has just ended.
    return '';
  }
}

/**
 * The memory that this process's descendants, and so its browser, have written to, in RAM or in swap.
 * Undefined where there is no /proc to tell.
 */
export function browserBytes(): number | undefined {
  if (!existsSync('/proc/self/status')) return undefined;
  const processes = readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => {
      const status = statusOf(pid);
      const field = (name: string) => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(status)?.[1] ?? 0);
      return { pid: Number(pid), parent: field('PPid'), bytes: 1024 * (field('RssAnon') + field('VmSwap')) };
    });
  const below = (ancestor: number): number =>
    processes.reduce(
      (sum, { pid, parent, bytes }) => (parent === ancestor ? sum + bytes + below(pid) : sum),
      0,
    );
  return below(process.pid);
}
