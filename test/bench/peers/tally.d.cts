export function count(object: object): void;
