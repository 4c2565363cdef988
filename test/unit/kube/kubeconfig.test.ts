import { delimiter, join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { readSettings } from '../../../shared/kube/connection/kubeconfig.ts';
import { tempFolder } from '../../support/index.ts';

const config = (name: string, server: string) => `current-context: ${name}
contexts: [{ name: ${name}, context: { cluster: shared, user: me } }]
clusters: [{ name: shared, cluster: { server: "${server}", certificate-authority: ca.crt } }]
users:
  - name: me
    user: { token: hunter2 }
`;
const USUAL = config('lab', 'https://lab.example/k8s/');
const read = (content: string | Uint8Array, context?: string) =>
  readSettings({ kubeconfig: join(tempFolder({ config: content }), 'config'), context });

afterEach(() => vi.unstubAllEnvs());

it.each([
  ['CRLF and a byte-order mark', `\ufeff${USUAL.replaceAll('\n', '\r\n')}`],
  ['bare carriage returns', USUAL.replaceAll('\n', '\r')],
  ['UTF-16', Buffer.from(`\ufeff${USUAL}`, 'utf16le')],
  ['a leading ---', `# mine\n---\n${USUAL}`],
  ['a trailing ---', `${USUAL}---\n`],
])('reads a file with %s', async (_name, content) => {
  expect(await read(content)).toMatchObject({ server: 'https://lab.example/k8s', user: { token: 'hunter2' } });
});

it('merges the files of KUBECONFIG as kubectl does', async () => {
  const folder = tempFolder({ 'a/config': USUAL, b: config('prod', 'https://prod.example'), empty: '' });
  vi.stubEnv('KUBECONFIG', ['missing', 'empty', 'a/config', 'b'].map((name) => join(folder, name)).join(delimiter));
  expect(await readSettings({})).toMatchObject({
    context: 'lab',
    cluster: { 'certificate-authority': join(folder, 'a/ca.crt') },
  });
  expect(await readSettings({ context: 'prod' })).toMatchObject({ context: 'prod', server: 'https://lab.example/k8s' });
});

it("uses the pod's account when there is no file, and otherwise guesses no address", async () => {
  vi.stubEnv('KUBECONFIG', '').stubEnv('HOME', tempFolder()).stubEnv('KUBERNETES_SERVICE_HOST', '');
  await expect(readSettings({})).rejects.toThrow(/^no kubeconfig/);
  vi.stubEnv('KUBERNETES_SERVICE_HOST', 'fd00::1').stubEnv('KUBERNETES_SERVICE_PORT', '443');
  expect(await readSettings({})).toMatchObject({ server: 'https://[fd00::1]:443' });
  await expect(readSettings({ kubeconfig: join(tempFolder(), 'typo') })).rejects.toThrow(/typo does not exist$/);
});

it('names what is wrong, without quoting the file', async () => {
  await expect(read(USUAL, 'prod')).rejects.toThrow(/has no context "prod" \(it has: lab\)$/);
  await expect(read('')).rejects.toThrow(/has no current context/);
  await expect(read(USUAL.replace('hunter2 }', 'hunter2 } }'))).rejects.toThrow(/is not valid YAML at line 6$/);
  await expect(read('users:\n\t- name: a\n')).rejects.toThrow(/at line 2: this line is indented with a tab/);
  await expect(read(USUAL.replace('hunter2', '[hunter2]'))).rejects.toThrow(/users\.0\.user\.token: .*received array$/);
});
