import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { UsageError } from '../../shared/support/errors.ts';
import type { Story } from './story.ts';

export interface NamedStory extends Story {
  name: string;
}

/** The named stories of a folder, or all of them, in the order of play. */
export async function findStories(folder: string, wanted: string[]): Promise<NamedStory[]> {
  const names = readdirSync(folder)
    .filter((file) => file.endsWith('.ts'))
    .map((file) => basename(file, '.ts'));
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new UsageError(`There is no story "${unknown}". The stories are: ${names.join(', ')}.`);
  if (names.length === 0) throw new UsageError(`There is no story in ${folder}.`);

  const stories: NamedStory[] = [];
  for (const name of names.filter((candidate) => wanted.length === 0 || wanted.includes(candidate))) {
    const module = (await import(pathToFileURL(join(folder, `${name}.ts`)).href)) as { default?: Story };
    if (!module.default) throw new UsageError(`${name}.ts in ${folder} has no story as its default export.`);
    stories.push({ ...module.default, name });
  }
  return stories.sort((a, b) => a.order - b.order);
}
