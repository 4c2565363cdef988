// Kinds by the names that kubectl takes.
import { z } from 'zod';
import type { Kind } from '../objects.ts';

export interface ServedKind extends Omit<Kind, 'schema'> {
  namespaced: boolean;
}

/** The document at a path of the API server, or undefined if it does not answer with one. */
type Fetch = (path: string) => Promise<unknown>;

const version = z.object({ groupVersion: z.string(), version: z.string() });
const groupList = z.object({
  groups: z.array(z.object({ name: z.string(), preferredVersion: version, versions: z.array(version) })),
});
const resource = z.object({
  name: z.string(),
  kind: z.string(),
  namespaced: z.boolean(),
  singularName: z.string().optional(),
  shortNames: z.array(z.string()).optional(),
});
const resourceList = z.object({ resources: z.array(resource) });

/** The versions that `apps`, `v1.apps` or nothing can mean, in the server's order of preference. */
async function versionsFor(fetch: Fetch, qualifier: string): Promise<string[]> {
  const groups = groupList.safeParse(await fetch('/apis')).data?.groups ?? [];
  const versions = groups.flatMap(({ name, preferredVersion, versions: all }) =>
    [preferredVersion, ...all]
      .filter((one) => ['', name, `${one.version}.${name}`].includes(qualifier))
      .map(({ groupVersion }) => groupVersion),
  );
  return [...new Set([...(['', 'v1', 'v1.'].includes(qualifier) ? ['v1'] : []), ...versions])];
}

/** Takes a kind, a singular, a plural or a short name, in any case, and perhaps with a group: `deploy`, `jobs.batch`. */
export async function findKind(fetch: Fetch, written: string): Promise<ServedKind | undefined> {
  const [name = '', ...qualifier] = written.toLowerCase().split('.');
  const lists = (await versionsFor(fetch, qualifier.join('.'))).map(async (apiVersion) => {
    const document = await fetch(apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`);
    return (resourceList.safeParse(document).data?.resources ?? []).map((one) => ({ ...one, apiVersion }));
  });
  const served = (await Promise.all(lists)).flat().filter((one) => !one.name.includes('/'));
  const found =
    served.find((one) => [one.name, one.singularName, one.kind.toLowerCase()].includes(name)) ??
    served.find(({ shortNames }) => shortNames?.includes(name));
  return found && { apiVersion: found.apiVersion, kind: found.kind, namespaced: found.namespaced };
}
