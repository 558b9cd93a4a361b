export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export const countOf = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
