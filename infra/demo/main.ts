// What `npm start` runs.
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { messageOf, UsageError } from '../../shared/support/errors.ts';
import { pause } from '../../shared/support/waiting.ts';
import { playDemo } from './demo.ts';
import { findStories } from './find-stories.ts';

const INTERRUPTED = 130;

const program = new Command('npm start --')
  .description('Plays the stories of the built-in functions on a throwaway control plane.')
  .argument('[story...]', 'the stories to play (default: all)')
  .option('--exit', 'stop afterwards, with status 0 only if every story ended as it should')
  .addOption(new Option('--stories <folder>').default(join(import.meta.dirname, 'stories')).hideHelp())
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse();
const options = program.opts<{ exit?: boolean; stories: string }>();

// A story cannot be cut short, but the control plane clears itself away when this process ends.
let onInterrupt = (): void => process.exit(INTERRUPTED);
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => onInterrupt());

async function main(): Promise<number> {
  const demo = await playDemo(await findStories(options.stories, program.args));
  if (!options.exit) {
    const interruption = new AbortController();
    onInterrupt = () => interruption.abort();
    demo.explainHowToLookAround();
    await pause(Infinity, interruption.signal);
  }
  await demo.stop();
  return demo.succeeded ? 0 : 1;
}

const status = await main().catch((error: unknown) => {
  console.error(messageOf(error));
  return error instanceof UsageError ? 2 : 1;
});
// A story's script may have left a timer running.
process.stdout.write('', () => process.exit(status));
