import type { Envelope } from '../../events/envelope.ts';
import type { Kube } from '../../kube/kube.ts';
import type { ControlPlane } from '../control-plane.ts';
import type { RunFunctionOptions } from '../run-function.ts';

/** One playing of a scenario, in a namespace of its own. That is the service's namespace too. */
export interface Trial {
  namespace: string;
  kube: Kube;
}

export interface Scenario extends Pick<RunFunctionOptions, 'secrets' | 'name' | 'log'> {
  controlPlane: Pick<ControlPlane, 'cluster' | 'kube' | 'createNamespace'>;
  /** The function's `with`. */
  with?: Record<string, unknown> | ((trial: Trial) => Record<string, unknown>);
  /** Makes the objects that a trial starts from, and returns its events in the order in which they happened. */
  arrange: (trial: Trial) => Envelope | Envelope[] | Promise<Envelope | Envelope[]>;
  /** Does what a `later` waits for. Without it, a run is called again only while it has something to write. */
  whileWaiting?: (trial: Trial) => unknown;
  /** More state to compare, as JSON: what an outside service holds, for one. */
  observe?: (trial: Trial) => unknown;
  /** Whether the distinct events that were emitted count as state. Default false. */
  emitted?: boolean;
  /** Default true. Turn it off for a function that relies on the order of one key's events. */
  reorder?: boolean;
  /** Fields of the written objects to leave out, such as `status.lastSeen`. */
  ignore?: string[];
}
