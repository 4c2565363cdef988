import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { eventually } from 'onkube/testing';
import { expect, it } from 'vitest';
import { onkube, PROJECT_ROOT, tempFolder, useControlPlane } from '../../support/index.ts';
import { serviceFile, serviceForTest } from '../../support/service-files.ts';

const controlPlane = useControlPlane();

const read = (page: string) => readFileSync(join(PROJECT_ROOT, page), 'utf8');
const firstBlock = (page: string, language: string) =>
  new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(read(page))?.[1] ?? '';

it("runs the README's function for a delete that happened while it was stopped", async () => {
  const folder = tempFolder({
    'serverless.yaml': firstBlock('README.md', 'yaml'),
    'farewell.ts': firstBlock('README.md', 'ts'),
  });
  const config = join(folder, 'serverless.yaml');
  await controlPlane.kubectl(['create', 'configmap', 'menu', '--from-literal=soup=leek']);
  await (await serviceForTest(config, { controlPlane })).stop();
  await controlPlane.kubectl(['delete', 'configmap', 'menu']);
  const { logs } = await serviceForTest(config, { controlPlane });
  const line = await eventually(() => logs.find(({ message }) => message === 'menu is gone') ?? false);
  expect(line.fields).toMatchObject({ lastSeen: { soup: 'leek' } });
});

it('runs the function on the page about writing one', async () => {
  const namespace = await controlPlane.createNamespace();
  const events = [{ kubernetes: { apiVersion: 'apps/v1', kind: 'Deployment', namespace } }];
  const files = { 'h.ts': firstBlock('docs/functions.md', 'ts') };
  const service = await serviceForTest(
    serviceFile({ f: { handler: 'h.ts', with: { channel: 'ops' }, events } }, { files }),
    { controlPlane },
  );
  await controlPlane.kubectl(['create', 'deployment', 'web', '--image=web', '--replicas=0', '--namespace', namespace]);
  await expect.poll(() => service.runs()).toMatchObject([{ outcome: 'later', message: 'the rollout is under way' }]);
  await controlPlane.kube.setStatus(
    { apiVersion: 'apps/v1', kind: 'Deployment', namespace, name: 'web' },
    { observedGeneration: 1 },
  );
  const done = await eventually(async () => (await service.runs({ outcome: 'done' }))[0] ?? false);
  expect((await service.run(done.id)).emitted).toMatchObject([{ type: 'com.example.rolled-out', subject: 'web' }]);
});

it("passes check with the project's own serverless.yaml", async () => {
  expect(await onkube(['check'], { cwd: PROJECT_ROOT })).toMatchObject({ status: 0, stderr: '' });
});

it('links only to files that exist', () => {
  const pages = globSync(['*.md', '{docs,examples,functions}/**/*.md'], { cwd: PROJECT_ROOT });
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]+)/g)]
      .filter(([, target = '']) => !existsSync(join(PROJECT_ROOT, dirname(page), target)))
      .map(([, target = '']) => `${page}: ${target}`),
  );
  expect(pages).toContain('docs/events.md');
  expect(broken).toEqual([]);
});
