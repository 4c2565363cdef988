import { z } from 'zod';
import { KubeError } from '../errors.ts';
import type { Kind } from '../objects.ts';
import type { Resource } from './paths.ts';

const resourceList = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })).nullable(),
});

function byKind(document: unknown): Map<string, Resource> {
  const parsed = resourceList.safeParse(document);
  if (!parsed.success) throw new KubeError('ServerError', 'the answer is not from a Kubernetes API server');
  const all = parsed.data.resources ?? [];
  const below = (plural: string): string[] =>
    all.flatMap(({ name }) => (name.startsWith(`${plural}/`) ? [name.slice(plural.length + 1)] : []));
  return new Map(
    all
      .filter(({ name }) => !name.includes('/'))
      .map(({ name, kind, namespaced }) => [kind, { plural: name, namespaced, subresources: below(name) }]),
  );
}

/** Remembers the kinds of each group and version. Absence is never remembered: a CRD may be installed at any time. */
export class Discovery {
  readonly #fetch: (apiVersion: string) => Promise<unknown>;
  readonly #known = new Map<string, Map<string, Resource>>();
  readonly #asking = new Map<string, Promise<Map<string, Resource>>>();

  constructor(fetch: (apiVersion: string) => Promise<unknown>) {
    this.#fetch = fetch;
  }

  async find({ apiVersion, kind }: Kind, signal?: AbortSignal): Promise<Resource | undefined> {
    signal?.throwIfAborted();
    return this.#known.get(apiVersion)?.get(kind) ?? (await unlessAborted(this.#ask(apiVersion), signal)).get(kind);
  }

  /** The kind that was probably meant by a plural or by the wrong case. */
  suggest({ apiVersion, kind }: Kind): string | undefined {
    const served = [...(this.#known.get(apiVersion) ?? [])];
    return served.find(([name, { plural }]) => [name.toLowerCase(), plural].includes(kind.toLowerCase()))?.[0];
  }

  forget({ apiVersion }: Kind): void {
    this.#known.delete(apiVersion);
  }

  #ask(apiVersion: string): Promise<Map<string, Resource>> {
    const asking =
      this.#asking.get(apiVersion) ??
      this.#fetch(apiVersion)
        .then((document) => {
          const kinds = byKind(document);
          this.#known.set(apiVersion, kinds);
          return kinds;
        })
        .finally(() => this.#asking.delete(apiVersion));
    this.#asking.set(apiVersion, asking);
    return asking;
  }
}

/** Lets one caller stop waiting for a request that others share. */
async function unlessAborted<T>(shared: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  const leave = (): void => {
    reject(signal?.reason);
  };
  signal?.addEventListener('abort', leave);
  try {
    return await Promise.race([shared, aborted]);
  } finally {
    signal?.removeEventListener('abort', leave);
  }
}
