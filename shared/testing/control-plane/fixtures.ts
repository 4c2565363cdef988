import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import type { Kube } from '../../kube/kube.ts';
import type { Manifest } from '../../kube/objects.ts';
import { eventually } from '../eventually.ts';
import type { User } from './users.ts';

/** A YAML or JSON file or a folder of them, or an object. */
export type CrdSource = string | URL | Manifest;

/** One line for each version that a CRD serves: its apiVersion and kind. */
const SERVED_KINDS =
  '{{if eq .kind "CustomResourceDefinition"}}{{$spec := .spec}}{{range .spec.versions}}{{if .served}}' +
  '{{$spec.group}}/{{.name}} {{$spec.names.kind}}{{"\\n"}}{{end}}{{end}}{{end}}';
const OUTPUT = `go-template={{if .items}}{{range .items}}${SERVED_KINDS}{{end}}{{else}}${SERVED_KINDS}{{end}}`;

export async function installCrds({ kube, kubectl }: User, sources: CrdSource[]): Promise<void> {
  if (sources.length === 0) return;
  const given = sources.map((source) => (source instanceof URL ? fileURLToPath(source) : source));
  const objects = given.filter((source) => typeof source !== 'string');
  const files = [...given.filter((source) => typeof source === 'string'), ...(objects.length > 0 ? ['-'] : [])];
  // Server-side, since a large CRD does not fit into the annotation of a client-side apply.
  const args = ['apply', '--server-side', '--force-conflicts', '-o', OUTPUT, ...files.flatMap((file) => ['-f', file])];
  const served = await kubectl(args, { input: objects.map((object) => JSON.stringify(object)).join('\n') });
  for (const line of served.split('\n').filter(Boolean)) {
    const [apiVersion = '', kind = ''] = line.split(' ');
    await eventually(async () => (await kube.discover({ apiVersion, kind })) !== undefined, { what: line });
  }
}

/** Pods are refused until the namespace has its default account, which no controller may be running to add. */
export async function createNamespace(kube: Kube, name = `test-${randomBytes(4).toString('hex')}`): Promise<string> {
  await kube.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  await kube.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: name, name: 'default' } });
  return name;
}
