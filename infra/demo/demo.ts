import { existsSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf } from '../../shared/support/errors.ts';
import { forShell } from '../../shared/support/text.ts';
import { findProgram } from '../../shared/testing/control-plane/binaries.ts';
import { simulateNodes, startControlPlane, type ControlPlane } from '../testing.ts';
import type { NamedStory } from './find-stories.ts';
import { narrator } from './narrator.ts';
import { createStage, type WatchedStage } from './stage.ts';

export interface Demo {
  /** Whether every story ended as it should. */
  succeeded: boolean;
  explainHowToLookAround(): void;
  stop(): Promise<void>;
}

const inWords = (items: string[]) => new Intl.ListFormat('en-GB').format(items);

function showEndOfLog({ logFile }: WatchedStage): void {
  if (!existsSync(logFile)) return;
  narrator.aside("The end of onkube's log:");
  narrator.show(readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-20).join('\n'));
}

async function play(story: NamedStory, stage: WatchedStage): Promise<boolean> {
  if (story.scripted.length > 0) narrator.aside(`Played by a script: ${inWords(story.scripted)}. The rest is real.`);
  try {
    await story.play(stage);
    if (stage.checksPassed === 0) throw new Error('The story checked nothing.');
    return true;
  } catch (error) {
    narrator.failed(messageOf(error));
    showEndOfLog(stage);
    return false;
  }
}

function explainHowToLookAround(controlPlane: ControlPlane, stages: WatchedStage[]): void {
  narrator.heading('The cluster and the services are still up. In another terminal, in this folder:');
  const lines = [
    `export KUBECONFIG=${forShell(controlPlane.kubeconfig)} PATH=${forShell(dirname(findProgram('kubectl')))}:"$PATH"`,
    'kubectl get pods,events --all-namespaces',
    ...stages
      .filter((stage) => stage.service)
      .flatMap(({ config, logFile }) => [
        `npm run -s onkube -- runs --config ${forShell(config)}`,
        `tail -f ${forShell(logFile)}`,
      ]),
  ];
  narrator.show(lines.join('\n'));
  narrator.say('Ctrl-C stops everything and removes its data.');
}

/** Plays the stories on one new control plane, which stays up until `stop`. A failed story does not stop the next. */
export async function playDemo(stories: NamedStory[]): Promise<Demo> {
  narrator.heading('Starting a throwaway Kubernetes control plane');
  const crds = stories.flatMap((story) => story.crds ?? []);
  const controlPlane = await startControlPlane({ controllers: true, scheduler: true, crds });
  const nodes = await simulateNodes(controlPlane, { nodes: [] });
  narrator.aside(`A real etcd, API server, controller manager and scheduler are up at ${controlPlane.server}.`);

  const stages: WatchedStage[] = [];
  const failed: string[] = [];
  for (const [index, story] of stories.entries()) {
    narrator.heading(`${index + 1}/${stories.length}  ${story.title}`);
    const stage = createStage(story.name, controlPlane, nodes);
    stages.push(stage);
    if (!(await play(story, stage))) failed.push(story.name);
  }
  narrator.heading(failed.length === 0 ? 'Every story ended as it should.' : `Failed: ${inWords(failed)}.`);

  return {
    succeeded: failed.length === 0,
    explainHowToLookAround: () => explainHowToLookAround(controlPlane, stages),
    async stop() {
      try {
        for (const { service } of stages) await service?.stop();
        await nodes.stop();
      } finally {
        await controlPlane.stop();
      }
    },
  };
}
