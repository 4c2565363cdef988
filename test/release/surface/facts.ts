// A surface is a sorted list of lines. Each is a subject that exists, or `subject: fact`.

const SEPARATOR = ': ';
const REQUIRES = 'requires ';

export const fact = (subject: string, text: string): string => subject + SEPARATOR + text;

/** The one kind of fact that may go, but not come. */
export const requirement = (subject: string, what: string): string => fact(subject, REQUIRES + what);

const subjectOf = (line: string): string => line.split(SEPARATOR, 1)[0] ?? line;
const isRequirement = (line: string): boolean => line.startsWith(requirement(subjectOf(line), ''));

/** Sorts, and leaves out a bare subject that a fact implies. */
export function tidy(lines: string[]): string[] {
  const described = new Set(lines.filter((line) => line.includes(SEPARATOR) && !isRequirement(line)).map(subjectOf));
  return [...new Set(lines)].filter((line) => !described.has(line)).sort();
}

/** What a program written against the release can no longer count on. */
export function breaches(released: string[], current: string[]): string[] {
  const before = new Set([...released, ...released.map(subjectOf)]);
  const now = new Set([...current, ...current.map(subjectOf)]);
  const gone = released.filter((line) => !isRequirement(line) && !now.has(line));
  const demanded = current.filter((line) => isRequirement(line) && !before.has(line) && before.has(subjectOf(line)));
  return [...gone.map((line) => `gone: ${line}`), ...demanded.map((line) => `new: ${line}`)];
}
