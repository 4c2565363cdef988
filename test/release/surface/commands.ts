import { Command, type Argument, type Option } from 'commander';
import { commands } from '../../../infra/cli/commands.ts';
import { fact, requirement } from './facts.ts';

function valueFacts({ argChoices, defaultValue, variadic }: Argument | Option): string[] {
  return [
    ...(argChoices ?? []).map((choice) => JSON.stringify(choice)),
    ...(defaultValue === undefined ? [] : [`by default ${JSON.stringify(defaultValue)}`]),
    ...(variadic ? ['takes several'] : []),
  ];
}

function optionSurface(path: string, option: Option): string[] {
  const { long, short, required, optional, mandatory } = option;
  const flag = long ?? short ?? '';
  const facts = [
    ...(short ? [`also ${short}`] : []),
    ...(required || optional ? ['takes a value'] : []),
    ...(required ? [] : ['stands alone']),
    ...valueFacts(option),
  ];
  return [...facts.map((text) => fact(`${path} ${flag}`, text)), ...(mandatory ? [requirement(path, flag)] : [])];
}

function argumentSurface(path: string, argument: Argument, number: number): string[] {
  const subject = `${path} <${number}>`;
  const demands = argument.required ? [requirement(path, `argument ${number}`)] : [];
  return [subject, ...valueFacts(argument).map((text) => fact(subject, text)), ...demands];
}

export function commandSurface(command: Command, parent = 'command'): string[] {
  const path = `${parent} ${command.name()}`;
  return [
    path,
    ...command.aliases().map((alias) => fact(path, `also ${alias}`)),
    ...command.registeredArguments.flatMap((argument, index) => argumentSurface(path, argument, index + 1)),
    ...command.options.flatMap((option) => optionSurface(path, option)),
    ...command.commands.flatMap((child) => commandSurface(child, path)),
  ];
}

export async function cliSurface(): Promise<string[]> {
  const program = new Command('onkube');
  for (const load of new Set(commands.values())) (await load()).register(program);
  return commandSurface(program);
}
