import { h } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { messageOf, signIn } from './api.ts';
import { code, note, problem, type Content } from './parts.ts';

export function SignIn({ onDone }: { onDone: () => void }): Content {
  const field = useRef<HTMLInputElement>(null);
  const [error, setError] = useState<string>();
  useEffect(() => field.current?.focus(), []);
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    signIn(field.current?.value.trim() ?? '').then(onDone, (failure: unknown) => setError(messageOf(failure)));
  };
  return h(
    'form',
    { class: 'panel sign-in', onSubmit },
    h('h1', null, 'This service needs its token'),
    note('Enter the value of ', code('ONKUBE_TOKEN'), '. It is kept until you close this tab.'),
    h('label', null, 'Token', h('input', { ref: field, type: 'password', required: true, autocomplete: 'off' })),
    problem(error),
    h('button', { class: 'primary' }, 'Sign in'),
  );
}
