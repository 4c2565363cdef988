import { setMaxListeners } from 'node:events';
import { clusterSource } from '../events/resource-event.ts';
import { isKubeError } from '../kube/errors.ts';
import type { Service } from '../service/service.ts';
import { pause } from '../support/waiting.ts';
import type { Log } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Problems } from '../telemetry/problems.ts';
import { boundCluster, identityCheck } from './cluster-identity.ts';
import { enrol } from './enrolment.ts';
import { Timekeeper } from './timekeeper.ts';
import { Tracker, type TrackerParts } from './tracker.ts';
import { reportClusterProblem, retryDelayMs, WatchHealth, type WatchReport } from './watch-health.ts';
import { describeQuery, finalizerPrefixOf, planWatches, type WatchPlan } from './watch-plan.ts';
import { keepWatching } from './watcher.ts';

export interface RelayParts extends Omit<TrackerParts, 'source'> {
  log: Log;
  metrics: Metrics;
  problems: Problems;
  idleTimeoutMs: number;
}

/** All of a service's watches. */
export class Relay {
  readonly #parts: RelayParts;
  readonly #finalizerPrefix: string;
  readonly #watches: Map<WatchPlan, WatchHealth>;
  readonly #checkIdentity;
  readonly #trusted = Promise.withResolvers<undefined>();

  constructor(parts: RelayParts, service: Pick<Service, 'name' | 'functions'>) {
    this.#parts = parts;
    this.#finalizerPrefix = finalizerPrefixOf(service.name);
    this.#watches = new Map(planWatches(service).map((plan) => [plan, new WatchHealth(plan, parts.problems)]));
    this.#checkIdentity = identityCheck(parts);
    setMaxListeners(0, parts.signal);
    parts.metrics.gauge(
      'onkube_watch_ready',
      '1 while a watch is in step, or its kind is not installed',
      ['watch'],
      () => this.reports().map(({ watch, ready }) => [{ watch }, Number(ready)]),
    );
    parts.metrics.gauge(
      'onkube_watch_silence_seconds',
      'Time since a watch last heard from the API server',
      ['watch'],
      () =>
        this.reports().flatMap(({ watch, phase, lastContact }) =>
          lastContact === undefined || phase === 'missing' ? [] : [[{ watch }, (Date.now() - lastContact) / 1000]],
        ),
    );
  }

  /** Resolves once the journal's mail is known not to be another cluster's, or the relay stops before that. */
  get trusted(): Promise<undefined> {
    return this.#trusted.promise;
  }

  reports(): WatchReport[] {
    return [...this.#watches.values()].map((health) => health.report());
  }

  /** Runs until the signal aborts. */
  async run(): Promise<void> {
    const { journal, signal } = this.#parts;
    signal.addEventListener('abort', () => this.#trusted.resolve(undefined), { once: true });
    const bound = (await boundCluster(journal)) !== undefined;
    if (!bound) this.#trusted.resolve(undefined);
    if (!bound && this.#watches.size === 0) return;

    const source = clusterSource(await this.#reachCluster());
    this.#trusted.resolve(undefined);
    const parts = { ...this.#parts, source };
    const lists = parts.metrics.counter('onkube_watch_lists_total', 'Complete lists', ['watch']);
    const enrolled = await enrol(parts, [...this.#watches.keys()], this.#finalizerPrefix);
    const running = [...this.#watches].map(async ([plan, health]) => {
      const tracker = new Tracker(parts, plan, enrolled(plan));
      await tracker.load();
      const onList = (): void => {
        lists.inc({ watch: describeQuery(plan.query) });
      };
      const watching = keepWatching({ ...parts, checkIdentity: this.#checkIdentity, onList }, tracker, health);
      await Promise.all([watching, new Timekeeper(parts, tracker, health).run()]);
    });
    await Promise.all(running);
  }

  async #reachCluster(): Promise<string> {
    const { problems, signal } = this.#parts;
    for (let failures = 1; ; failures++) {
      try {
        const { uid } = await this.#checkIdentity();
        problems.clear('cluster', 'the cluster answers again');
        return uid;
      } catch (error) {
        if (!isKubeError(error) || signal.aborted) throw error;
        reportClusterProblem(problems, error);
        for (const health of this.#watches.values()) health.unreachable(error);
        await pause(retryDelayMs(failures, error), signal);
      }
    }
  }
}
