//! A validator: the consortium's contracts under Byzantine agreement.
