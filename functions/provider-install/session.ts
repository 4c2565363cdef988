import type { Kube } from 'onkube';
import type { Release } from './release/parse.ts';

/** The same in the service and on the command line, so that each takes the other's fields for its own. Never changes. */
export const FIELD_MANAGER = 'onkube/provider-install';

/** What the work needs of the function's run, or of the command. */
export interface Session {
  kube: Kube;
  /** The service's namespace. */
  namespace: string;
  fetch: typeof fetch;
  /** Names this worker in the lock. A worker may take over a lock that was left under its own name. */
  worker: string;
  /** Whether another worker is known to have ended, so that its lock need not be waited out. */
  hasEnded?: (worker: string) => boolean;
  dryRun: boolean;
  /** Told of each change that is made. */
  progress: (text: string) => void;
  /** By content, since a large release takes seconds to read. */
  releases: Map<string, Release>;
}

/** A session that holds the lock. */
export interface Locked extends Session {
  /** Call it before each write. Throws if the lock has been lost. */
  stillLocked: () => Promise<void>;
}
