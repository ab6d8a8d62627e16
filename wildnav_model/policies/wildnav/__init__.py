"""WILD-Nav: a vision-language model with an action expert behind its <PLAN_QUERY> token."""
