import { Grain, type GrainOptions, host } from 'grainmill/worker';
import { Note } from './note.js';
import { Search } from './search.js';

const LARGEST_FILE = 1_000_000;

/** Not a File, which Node 20 copies without its name, so that the unit tests can import too. */
interface NamedBlob {
  name: string;
  blob: Blob;
}

/** Stateless, so that every worker has one. */
class Importer extends Grain {
  static options: GrainOptions<Importer> = { stateless: true };

  /** Makes a note of each file, and says why any was left out. */
  async add(files: NamedBlob[]): Promise<string[]> {
    const problems: string[] = [];
    await Promise.all(
      files.map((file) => this.#add(file).catch((error) => problems.push(`${file.name}: ${error.message}`))),
    );
    return problems;
  }

  async #add({ name, blob }: NamedBlob): Promise<void> {
    if (blob.size > LARGEST_FILE) throw new Error('It is over 1 MB.');
    const text = await blob.text();
    if (text.includes('\0')) throw new Error('It is not UTF-8 text.');
    await this.ctx.grain(Note, crypto.randomUUID()).create(name.replace(/\.(txt|md)$/i, ''), text);
  }
}

export default host({ grains: { Note, Search, Importer } });
