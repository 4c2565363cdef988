// The entry `onkube/testing`: the kit of `shared/testing`, with the built-in functions that `shared` may not import.
import { startServiceWith, type RunningService, type ServiceOptions } from '../shared/testing/service.ts';
import { builtIns } from './built-ins.ts';

export * from '../shared/testing/index.ts';
export type { RunningService, ServiceOptions };

/** Runs a whole service in this process, on a free loopback port. Resolves once it is ready. */
export const startService = (options: ServiceOptions): Promise<RunningService> => startServiceWith(builtIns, options);
