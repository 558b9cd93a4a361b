// `npm run fuzz -- values 60`: Jazzer.js, which is libFuzzer, tries a target of web/tests/fuzz.fixture.ts for so many
// seconds. It is fetched for the run, since nothing else needs it. An input that fails is written to build/fuzz/.

import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { build } from 'rolldown';
import { repository } from '../harness/examples.js';

const [name = 'values', seconds = '60'] = process.argv.slice(2);
const folder = join(repository, 'build/fuzz');
const corpus = join(folder, name);
const web = (file: string) => join(repository, 'web', file);

await build({
  input: web('tests/fuzz.fixture.ts'),
  platform: 'node',
  resolve: { alias: { 'grainmill/server': web('server.ts'), 'grainmill/worker': web('worker-whole.ts') } },
  output: { file: join(folder, 'targets.cjs'), format: 'cjs', codeSplitting: false },
});
const target = createRequire(import.meta.url)(join(folder, 'targets.cjs')).targets[name];
if (!target) throw new Error(`The targets are values and frames, and not ${name}.`);
mkdirSync(corpus, { recursive: true });
for (const [index, sample] of target.samples().entries())
  writeFileSync(join(corpus, `sample-${index}`), sample);
writeFileSync(
  join(folder, 'fuzz.cjs'),
  `const { run } = require('./targets.cjs').targets.${name};\nexports.fuzz = async (data) => void (await run(data));\n`,
);

const caps = [`-max_total_time=${seconds}`, '-max_len=4096', '-rss_limit_mb=1024', '-print_final_stats=1'];
const jazzer = ['jazzer', 'fuzz.cjs', corpus, '--timeout=5000', '--', ...caps];
const { status } = spawnSync('npm', ['exec', '--yes', '--package=@jazzer.js/core@4.0.0', '--', ...jazzer], {
  cwd: folder,
  stdio: 'inherit',
});
process.exitCode = status ?? 1;
