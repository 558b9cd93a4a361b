// Two habits of the sources cost V8 about a sixth of a call's time. Each use of a `#private` member looks up its symbol.
// And a field that is declared is first set to undefined, so V8 never learns that it always holds one kind of object.
//
// So on the call path the build makes private members plain ones, and drops the declaration of a field that the
// constructor sets. It leaves private members alone in a class:
//
// - that extends another, where the new names could meet those of its base;
// - that an app gets to see, which is one that calls `allowProxies`, or that asks for a member with `in`.

import { type Edit, edit, type Node, parse, walk } from './syntax.js';

/** In the order of a minifier's own names, which gzip then finds again. */
const LETTERS = 'etnrisoaclupdfhmgvbywxkjqzETNRISOACLUPDFHMGVBYWXKJQZ';

const isPrivate = (node: Node) => node?.type === 'PrivateIdentifier';
const nameOf = (key: Node): string => (isPrivate(key) ? `#${key.name}` : key.name);

/** The fields that the constructor sets, whatever happens. */
function fieldsSetBy(members: Node[]): string[] {
  const statements: Node[] = members.find(({ kind }) => kind === 'constructor')?.value.body.body ?? [];
  return statements
    .map(({ expression }) => expression)
    .filter((each) => each?.operator === '=' && each.left.object?.type === 'ThisExpression')
    .map(({ left }) => nameOf(left.property));
}

export function plainFields(code: string): string {
  const edits: Edit[] = [];
  walk(parse(code), ({ type, superClass, body }) => {
    if (type !== 'ClassDeclaration') return true;
    const members: Node[] = body.body;
    const staysPrivate = superClass || /allowProxies\(|#\w+ in /.test(code.slice(body.start, body.end));
    const renamed = staysPrivate
      ? []
      : members.filter(({ key }) => isPrivate(key)).map(({ key }) => key.name);
    if (renamed.length > LETTERS.length) throw new Error('A class has too many private members. Split it.');
    const set = fieldsSetBy(members).filter((name) => !staysPrivate || !name.startsWith('#'));
    walk(members, (node, parent) => {
      if (!parent && node.type === 'PropertyDefinition' && !node.value && !node.computed)
        if (set.includes(nameOf(node.key))) {
          edits.push([node.start, node.end, code.slice(node.start, node.end).replace(/.+/g, '')]);
          return false;
        }
      if (isPrivate(node) && renamed.includes(node.name))
        edits.push([node.start, node.end, `$${LETTERS[renamed.indexOf(node.name)]}`]);
      return true;
    });
    return false;
  });
  return edit(code, edits);
}
