# A GitHub workflow that has muster work on your labelled issues, and opens one pull request if the run is done.
#
# 1. Copy it to .github/workflows/ in your repository, and fill in `env`.
# 2. Add the secret ANTHROPIC_API_KEY, or put in another provider's key below.
# 3. In the repository's settings for Actions, allow workflows to create pull requests.
#
# An issue's text steers the agents, and its author can edit it later, so label only issues from people that you trust.
# With GitHub's own token, the branch cannot change a workflow, and your other workflows do not start by themselves.
name: Backlog

on: workflow_dispatch

env:
  MUSTER_REPOSITORY: OWNER/NAME # where muster's releases are
  MUSTER_VERSION: 0.1.0
  LABEL: muster
  CHECK: make test
  MAX_COST: "5" # US dollars for the whole run

permissions: {}

concurrency: backlog

defaults:
  run:
    shell: bash

jobs:
  # The agents work here. This job's token can only read, and their step does not get it.
  work:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      issues: read
    outputs:
      changed: ${{ steps.pack.outputs.changed }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      # Install here whatever your check needs.

      - name: Install muster
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir "$RUNNER_TEMP/muster"
          cd "$RUNNER_TEMP/muster"
          archive=muster-$MUSTER_VERSION-$(uname -m)-unknown-linux-gnu.tar.gz
          gh release download "v$MUSTER_VERSION" --repo "$MUSTER_REPOSITORY" --pattern "$archive" --pattern SHA256SUMS
          sha256sum -c --ignore-missing SHA256SUMS
          tar -xzf "$archive" --strip-components 1
          echo "$PWD/bin" >>"$GITHUB_PATH"

      - name: List the issues
        id: list
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh issue list --label "$LABEL" --limit 10 --json number,title,body >"$RUNNER_TEMP/issues.json"
          echo "count=$(jq length "$RUNNER_TEMP/issues.json")" >>"$GITHUB_OUTPUT"

      # muster exits with 0 only when the run is done, so anything else ends the workflow here.
      - name: Run the team
        if: steps.list.outputs.count != '0'
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          muster run --backlog - --worktrees --check "$CHECK" --max-cost "$MAX_COST" --json \
            <"$RUNNER_TEMP/issues.json" >"$RUNNER_TEMP/report.json"

      - name: Pack the branch and its description
        id: pack
        if: steps.list.outputs.count != '0'
        run: |
          if [ "$(jq .files_changed "$RUNNER_TEMP/report.json")" = 0 ]; then
            echo "The run changed nothing."
            exit
          fi
          mkdir "$RUNNER_TEMP/result"
          git update-ref refs/result "$(jq -r .commit "$RUNNER_TEMP/report.json")"
          git bundle create "$RUNNER_TEMP/result/work.bundle" HEAD..refs/result
          muster show --markdown >"$RUNNER_TEMP/result/body.md"
          echo "changed=true" >>"$GITHUB_OUTPUT"

      - uses: actions/upload-artifact@v7
        if: steps.pack.outputs.changed
        with:
          name: result
          path: ${{ runner.temp }}/result

  # This job can write. It has a machine of its own, and runs nothing that the agents wrote.
  propose:
    needs: work
    if: needs.work.outputs.changed
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v8
        with:
          name: result
          path: ${{ runner.temp }}/result

      - name: Push the branch and open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # muster names a branch after the work, and an earlier run may have pushed that name.
          branch=muster/backlog-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT
          git fetch "$RUNNER_TEMP/result/work.bundle" "refs/result:refs/heads/$branch"
          git -c credential.helper='!gh auth git-credential' push origin "$branch"
          sed -i "s|^On the branch [^,]*|On the branch $branch|" "$RUNNER_TEMP/result/body.md"
          gh pr create --base "$GITHUB_REF_NAME" --head "$branch" --title "Work on the issues labelled $LABEL" \
            --body-file "$RUNNER_TEMP/result/body.md"
