import getPort from 'get-port';

const used = new Set<number>();

/**
 * A free port that this process, and so its browser, has not had. The system hands out a closed port again, while the
 * browser still has what was stored under that origin.
 */
export async function newPort(): Promise<number> {
  const port = await getPort({ host: '127.0.0.1' });
  if (used.has(port)) return newPort();
  used.add(port);
  return port;
}
