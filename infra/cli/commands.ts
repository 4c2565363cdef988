import type { Command } from 'commander';

type Loader = () => Promise<{ register: (program: Command) => void }>;

const pauses: Loader = () => import('./commands/pause.ts');

/** Every command, in the order that `--help` lists them. */
export const commands = new Map<string, Loader>([
  ['init', () => import('./commands/init.ts')],
  ['dev', () => import('./commands/dev.ts')],
  ['invoke', () => import('./commands/invoke.ts')],
  ['plan', () => import('./commands/plan.ts')],
  ['run', () => import('./commands/run.ts')],
  ['serve', () => import('./commands/serve.ts')],
  ['check', () => import('./commands/check.ts')],
  ['schema', () => import('./commands/schema.ts')],
  ['build', () => import('./commands/build.ts')],
  ['manifests', () => import('./commands/manifests.ts')],
  ['deploy', () => import('./commands/deploy.ts')],
  ['remove', () => import('./commands/remove.ts')],
  ['doctor', () => import('./commands/doctor.ts')],
  ['runs', () => import('./commands/runs.ts')],
  ['dead-letters', () => import('./commands/dead-letters.ts')],
  ['approvals', () => import('./commands/approvals.ts')],
  ['pause', pauses],
  ['resume', pauses],
  ['ops', () => import('./commands/ops.ts')],
  ['cluster-config', () => import('./commands/cluster-config.ts')],
  ['provider', () => import('./commands/provider.ts')],
  ['patches', () => import('./commands/patches.ts')],
]);
