// What every StorageProvider must do. `one` and `other` are two workers' providers over the same, empty records.

const put = (key, revision, more?) => ({ key, record: { revision, ...more } });
const A = ['T', 'a'];
const B = ['T', 'b'];
const write = (provider, ...changes) => provider.commit({ checks: [], changes });

export const contract = {
  async 'a record is a copy, and keeps the identity of its parts'(expect, one, other) {
    expect(await one.read(A)).toBeUndefined();
    const part = new Map([[1n, new Date(5)]]);
    expect(await write(one, put(A, '1', { parts: [part, part] }))).toBe(true);
    part.clear();
    (await one.read(A)).parts.pop();
    const { parts } = await one.read(A);
    expect([parts[0] === parts[1], parts[0]]).toEqual([true, new Map([[1n, new Date(5)]])]);
    expect((await other.read(A)).revision).toBe('1');
  },

  async 'a record of some megabytes is like any other'(expect, one, other) {
    const part = new Map([[1n, new Date(5)]]);
    const bytes = new Uint8Array(1_100_000).fill(7, 1_000_000);
    const large = { text: 'é\u20ac'.repeat(500_000), bytes, parts: [part, part] };
    await write(one, put(A, '1', large));
    const found = await other.read(A);
    expect([found.text === large.text, found.bytes.indexOf(7), found.bytes.at(-1)]).toEqual([
      true,
      1_000_000,
      7,
    ]);
    expect([found.parts[0] === found.parts[1], found.parts[0]]).toEqual([true, part]);
    expect(await one.list(['', ''], 9)).toEqual([A]);
    const shrink = (revision) => one.commit({ checks: [{ key: A, revision }], changes: [put(A, '2')] });
    expect([await shrink('0'), await shrink('1'), await one.read(A)]).toEqual([
      false,
      true,
      { revision: '2' },
    ]);
  },

  async 'a commit makes all its changes, and only if every check holds'(expect, one) {
    await write(one, put(A, '1'));
    const changes = [{ key: A, record: undefined }, put(B, '2')];
    const commit = (a, b) =>
      one.commit({
        checks: [
          { key: A, revision: a },
          { key: B, revision: b },
        ],
        changes,
      });
    expect([await commit('0'), await commit(), await commit('1', '1')]).toEqual([false, false, false]);
    expect(await one.list(['', ''], 9)).toEqual([A]);
    expect(await commit('1')).toBe(true);
    expect(await one.list(['', ''], 9)).toEqual([B]);
    expect(await write(one)).toBe(true);
  },

  async 'a commit that fails changes nothing, and fails no other'(expect, one) {
    const bad = put(B, '1', { state() {} });
    const commits = [
      write(one, put(['T', 'c'], '1')),
      write(one, put(A, '1'), bad),
      write(one, bad),
      write(one, put(['T', 'd'], '1')),
    ];
    const statuses = (await Promise.allSettled(commits)).map(({ status }) => status);
    expect(statuses).toEqual(['fulfilled', 'rejected', 'rejected', 'fulfilled']);
    expect(await one.list(['', ''], 9)).toEqual([
      ['T', 'c'],
      ['T', 'd'],
    ]);
  },

  async 'a large commit is all or nothing too'(expect, one) {
    const changes = Array.from({ length: 300 }, (_, n) => put(['T', `${n}`], '1'));
    await expect(write(one, ...changes, put(A, '1', { state() {} }))).rejects.toBeDefined();
    expect(await one.list(['', ''], 999)).toEqual([]);
    await write(one, ...changes);
    expect(await one.list(['', ''], 999)).toHaveLength(300);
  },

  async 'of commits that race from one revision, one wins'(expect, one, other) {
    const claim = (provider, n) =>
      provider.commit({ checks: [{ key: A, revision: undefined }], changes: [put(A, `${n}`)] });
    const busy = [write(one, put(B, '1')), write(other, put(B, '2'))];
    const outcomes = await Promise.all([one, one, other, other, one].map(claim));
    await Promise.all(busy);
    expect(outcomes.filter(Boolean)).toHaveLength(1);
    expect((await one.read(A)).revision).toBe(`${outcomes.indexOf(true)}`);
  },

  async 'keys are listed by type and then by code unit'(expect, one) {
    const names = ['', '\0', '10', '9', 'Z', 'a', 'a\0', 'é', '\ud800', '🌾', '\uffff'];
    const keys = ['T', 'T\0', 'Ta'].flatMap((type) => names.map((name) => [type, name]));
    await write(one, ...keys.toReversed().map((key) => put(key, '1')));
    expect(await one.list(['', ''], 99)).toEqual(keys);
    expect(await one.list(['T', 'a'], 2)).toEqual(keys.slice(5, 7));
    expect(await one.list(['T', '\uffff\0'], 1)).toEqual([['T\0', '']]);
    expect(await one.list(['U', ''], 9)).toEqual([]);
  },

  async 'a clear leaves only the record that it was given'(expect, one, other) {
    await write(one, put(A, '1'), put(B, '1'));
    await other.clear(B, { revision: '2' });
    expect([await one.list(['', ''], 9), await one.read(B)]).toEqual([[B], { revision: '2' }]);
  },
};
