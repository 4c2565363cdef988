import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import typescript from 'typescript-eslint';

const off = (...rules) => Object.fromEntries(rules.map((rule) => [`@typescript-eslint/${rule}`, 'off']));

export default defineConfig(
  // Fixtures are users' files, some of them wrong on purpose.
  globalIgnores(['dist', '**/.onkube', 'test/fixtures']),
  js.configs.recommended,
  {
    files: ['**/*.{js,cjs,mjs}'],
    languageOptions: { globals: { console: 'readonly', process: 'readonly', setTimeout: 'readonly' } },
    rules: { 'no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
  {
    files: ['**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: {
      parserOptions: {
        project: ['./tsconfig.lint.json', './infra/console/page/tsconfig.json'],
        tsconfigRootDir: import.meta.dirname,
      },
    },
    rules: {
      complexity: ['error', { max: 15, variant: 'modified' }],
      eqeqeq: ['error', 'smart'],
      'max-depth': ['error', 3],
      'max-lines': ['error', 400],
      'max-params': ['error', 4],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/no-unnecessary-condition': ['error', { allowConstantLoopConditions: true }],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', ignoreUsingDeclarations: true, ignoreRestSiblings: true },
      ],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true, allowBoolean: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      // Node strips types without looking at other files, so `import { type A }` still loads the module.
      '@typescript-eslint/no-import-type-side-effects': 'error',
      // An async method that never waits still turns a throw into a rejection, which its interface may promise.
      ...off('require-await'),
    },
  },
  {
    // Tests carry no annotations, so values of type `any` are normal there. Forgotten promises are still errors.
    files: ['test/**/*.ts', '**/*.test.ts'],
    rules: {
      ...off('no-unsafe-argument', 'no-unsafe-assignment', 'no-unsafe-call', 'no-unsafe-member-access'),
      ...off('no-unsafe-return', 'no-non-null-assertion', 'no-unnecessary-condition', 'no-dynamic-delete'),
      ...off('restrict-plus-operands', 'restrict-template-expressions', 'no-confusing-void-expression'),
      ...off('use-unknown-in-catch-callback-variable', 'unbound-method'),
      'max-lines': 'off',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'MemberExpression[object.name=/^(it|test|describe)$/][property.name=/^(only|skip|todo)$/]',
          message: 'Every test runs. Use skipIf for one that needs an outside file.',
        },
      ],
    },
  },
);
