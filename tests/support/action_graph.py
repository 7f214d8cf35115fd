"""Read what `bazel aquery --output=jsonproto` prints."""


def needed_actions(graph, label):
    """The actions that building a target would run, by the path of their first output.

    aquery also lists the actions that a rule declares and nothing uses.
    """
    actions = graph["actions"]
    maker = {output: index for index, action in enumerate(actions) for output in action.get("outputIds", [])}
    sets = {each["id"]: each for each in graph["depSetOfFiles"]}
    targets = {each["id"] for each in graph["targets"] if each["label"] == label}
    needed = {index for index, action in enumerate(actions) if action["targetId"] in targets}
    pending = [each for index in needed for each in actions[index].get("inputDepSetIds", [])]
    seen = set()
    while pending:
        if (current := pending.pop()) in seen:
            continue
        seen.add(current)
        pending += sets[current].get("transitiveDepSetIds", [])
        for index in {maker[file] for file in sets[current].get("directArtifactIds", []) if file in maker}:
            needed.add(index)
            pending += actions[index].get("inputDepSetIds", [])
    paths = _paths(graph)
    return {paths[actions[index]["primaryOutputId"]]: actions[index] for index in needed}


def _paths(graph):
    fragments = {each["id"]: each for each in graph["pathFragments"]}

    def path(number):
        fragment = fragments[number]
        return (
            f"{path(fragment['parentId'])}/{fragment['label']}"
            if "parentId" in fragment
            else fragment["label"]
        )

    return {each["id"]: path(each["pathFragmentId"]) for each in graph["artifacts"]}
