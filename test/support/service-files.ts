import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { eventually, startService, type RunningService, type ServiceOptions } from 'onkube/testing';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { tempFolder } from './folders.ts';
import type { Defer } from './sink.ts';

/** Writes a serverless.yaml for these functions, over an earlier one if its path is given. */
export function serviceFile(
  functions: object,
  options: { files?: Record<string, string>; over?: string; provider?: object } = {},
) {
  const file = options.over ?? join(tempFolder(options.files), 'serverless.yaml');
  writeFileSync(file, stringify({ service: 'shop', provider: options.provider, functions }));
  return file;
}

/** The source of a handler's file. `definition` is the text between the braces of `defineFunction({ })`. */
export const handlerSource = (definition: string) =>
  `import { defineFunction, later, PermanentError } from 'onkube';
import { z } from 'zod';
export default defineFunction({ ${definition} });`;

/** Starts a service in this process, for one test. Its journal lies beside its file, so a second start carries on. */
export async function serviceForTest(
  config: string,
  options: Partial<ServiceOptions> = {},
  defer: Defer = onTestFinished,
) {
  const service = await startService({ config, state: join(dirname(config), 'state'), ...options });
  defer(() => service.stop());
  return service;
}

/** Waits until every event that has been stored is finished with. */
export const drained = (service: RunningService) =>
  eventually(() => service.waiting() === 0, { what: 'an empty backlog' });
