"""A direction that a client gives is told from the default."""

from marksheet.server.graphql.configs import (
    AnnotationConfigInput,
    FreeformAnnotationConfigInput,
    OptimizationDirection,
    output_from,
)


def test_only_a_config_without_a_direction_follows_that_of_the_results():
    def follows(**given):
        return output_from([AnnotationConfigInput(freeform=FreeformAnnotationConfigInput(**given))]).follows_results

    assert follows(threshold=1)
    assert not any(follows(optimization_direction=each) for each in OptimizationDirection)
