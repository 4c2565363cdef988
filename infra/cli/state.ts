import { writeFileSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Option } from 'commander';
import { messageOf } from '../../shared/support/errors.ts';
import type { Log } from '../../shared/telemetry/log.ts';
import type { CommonOptions } from './options.ts';

export interface StateOptions extends CommonOptions {
  state?: string;
}

export const stateOption = (): Option =>
  new Option('--state <dir>', "the journal's folder (default: .onkube/<stage> beside the service file)");

/** Stages usually mean different clusters, so each has a journal of its own. */
export function stateDirectory({ state, config, stage = 'default' }: StateOptions): string {
  return resolve(state ?? join(dirname(config), '.onkube', encodeURIComponent(stage)));
}

const addressFile = (directory: string): string => join(directory, 'address');

/** Tells other commands where the process that holds the journal listens. Returns how to take that back. */
export function publishAddress(directory: string, url: string, log: Log): () => Promise<void> {
  try {
    writeFileSync(addressFile(directory), `${url}\n`);
  } catch (error) {
    log.warn('other commands will need --url to find this service', { error: messageOf(error) });
  }
  return () => rm(addressFile(directory), { force: true });
}

export async function publishedAddress(directory: string): Promise<string | undefined> {
  return (await readFile(addressFile(directory), 'utf8').catch(() => undefined))?.trim();
}
