// What `dev` and the process that holds one version of the service tell each other.
import type { RunOptions } from '../commands/run.ts';

export type ToVersion =
  | { type: 'load'; options: RunOptions }
  /** The version before it has let go of the port and the journal. */
  | { type: 'start'; journal: string };

export type FromVersion =
  /** The service depends on this file, which had this stamp before it was read. */
  | { type: 'file'; file: string; stamp: string }
  | { type: 'loaded'; namespace: string }
  | { type: 'broken'; why: string };
