-- Without fresh statistics, MySQL plans the first queries as if the tables were empty.
ANALYZE TABLE
    country, currency, brand, tax_class, category, category_translation, attribute, option_value,
    warehouse, tag, supplier, customer, product, product_translation, product_category, product_attribute,
    product_tag, product_supplier, promotion, image, review, variant, variant_option, price, stock;

ALTER TABLE product COMMENT 'seeded';
