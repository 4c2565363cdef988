import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Option, type Command } from 'commander';
import { messageOf, RefusedError, UsageError } from '../../../shared/support/errors.ts';
import { createLogger } from '../../../shared/telemetry/logger.ts';
import { reloadOnSave } from '../dev/reload.ts';
import { localTarget, ownTarget } from '../dev/target.ts';
import { withHookOptions, type HookOptions } from '../hooks.ts';
import { addCommand, commaList, wholeNumber, withLogOptions, type CommonOptions, type LogOptions } from '../options.ts';

interface Options extends CommonOptions, LogOptions, HookOptions {
  local?: true;
  write?: true;
  dryRun?: true;
  port: number;
  only?: string[];
}

const HOST = '127.0.0.1';
/** A run that a reload cuts off is repeated by the next version. */
const DRAIN_MS = 1000;

/** Fails before anything is started if the port is taken, and turns 0 into one port for every version. */
async function usablePort(port: number): Promise<number> {
  await using probe = createServer();
  probe.listen(port, HOST);
  await once(probe, 'listening');
  return (probe.address() as AddressInfo).port;
}

async function dev(options: Options): Promise<void> {
  if (!existsSync(options.config)) {
    throw new UsageError(`${options.config}: there is no such file; give --config FILE, or start with onkube init DIR`);
  }
  const port = await usablePort(options.port).catch((error: unknown) => {
    throw new RefusedError(`Cannot listen on port ${options.port}: ${messageOf(error)}. Choose another with --port.`);
  });
  const log = createLogger({ level: options.logLevel, format: options.logFormat });
  const stopping = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort());

  const dryRun = options.local || options.write ? options.dryRun : true;
  await using target = await (options.local ? localTarget(options, log) : ownTarget(options, dryRun === true, log));
  const journal = await mkdtemp(join(tmpdir(), 'onkube-dev-'));
  try {
    const forRun = { ...options, context: target.context, host: HOST, port, dryRun, drainTimeout: DRAIN_MS };
    await reloadOnSave({ options: forRun, target, journal, log, signal: stopping.signal });
  } finally {
    await rm(journal, { recursive: true, force: true });
  }
}

export function register(program: Command): void {
  withHookOptions(withLogOptions(addCommand(program, 'dev', 'Run the service, and reload it whenever you save')))
    .addOption(new Option('--local', 'run against a throwaway control plane on this machine').conflicts('context'))
    .option('--write', 'change the cluster; without this or --local, every run is a dry run')
    .addOption(new Option('--dry-run', 'change nothing, even with --local').conflicts('write'))
    .option('--port <port>', 'the port to listen on; 0 takes a free one', wholeNumber(0, 65535), 8080)
    .option('--only <names>', 'run only these functions', commaList)
    .action(dev);
}
