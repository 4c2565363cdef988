import { loadService } from '../../shared/service/load.ts';
import type { Service } from '../../shared/service/service.ts';
import { builtIns } from '../built-ins.ts';
import type { CommonOptions } from './options.ts';

/** The service that `--config` and `--stage` name. With `only`, no other function's code is loaded. */
export function loadServiceFor(options: CommonOptions, only?: string): Promise<Service> {
  return loadService({ file: options.config, stage: options.stage, env: process.env, builtIns, only });
}
