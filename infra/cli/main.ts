import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { isKubeError } from '../../shared/kube/errors.ts';
import { RefusedError, UsageError } from '../../shared/support/errors.ts';
import { commands } from './commands.ts';

/** Loads only the command that was asked for, which keeps start-up short. Help and typos need them all. */
async function buildProgram(requested: string | undefined): Promise<Command> {
  const program = new Command('onkube').description(manifest.description).version(manifest.version).exitOverride();
  const only = commands.get(requested ?? '');
  for (const load of only ? [only] : new Set(commands.values())) (await load()).register(program);
  return program;
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const expected = error instanceof UsageError || error instanceof RefusedError || isKubeError(error);
  console.error(expected ? error.message : error);
  return error instanceof UsageError ? 2 : 1;
}

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await (await buildProgram(process.argv[2])).parseAsync();
} catch (error) {
  process.exitCode = report(error);
}

// A handler's module may have left a timer or a socket open, so leave as soon as the output is written.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
process.exit();
