// npm run bench -- [WORKLOAD...] [--rounds N] [--no-build]
import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { PROJECT_ROOT } from '../support/folders.ts';
import makeTempRoot from '../support/global-setup.ts';
import { stopControlPlane } from './cluster.ts';
import { PEERS } from './contender.ts';
import { idle } from './workloads/idle.ts';
import { jetstream } from './workloads/jetstream.ts';
import { latency } from './workloads/latency.ts';
import { operation } from './workloads/operation.ts';
import { serve, start } from './workloads/serve.ts';
import { restart, sync } from './workloads/sync.ts';

/** Those that need no full API server come first, since a full one is busy collecting its garbage. */
const WORKLOADS = { serve, start, latency, operation, jetstream, sync, restart, idle };

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  allowNegative: true,
  options: { rounds: { type: 'string', default: '3' }, build: { type: 'boolean', default: true } },
});
const unknown = positionals.find((name) => !Object.hasOwn(WORKLOADS, name));
if (unknown !== undefined)
  refuse(`There is no workload ${unknown}. Choose from: ${Object.keys(WORKLOADS).join(', ')}.`);
if (!/^[1-9]\d*$/.test(values.rounds)) refuse('--rounds takes a whole number above 0.');
if (process.platform !== 'linux')
  refuse('The benchmarks read memory and processor time from /proc, so they need Linux.');

if (values.build) {
  console.error('Building onkube, and installing its peers.');
  execFileSync(process.execPath, [join(PROJECT_ROOT, 'infra/toolchain/build.js')], { stdio: 'inherit' });
  execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'], { cwd: PEERS });
}

process.once('exit', makeTempRoot());
process.once('SIGINT', () => process.exit(130));

const memory = `${Math.round(totalmem() / 2 ** 30)} GB`;
console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}. Medians and ranges.`,
);
try {
  for (const [name, workload] of Object.entries(WORKLOADS)) {
    if (positionals.length === 0 || positionals.includes(name)) await workload(Number(values.rounds));
  }
} finally {
  await stopControlPlane();
}
